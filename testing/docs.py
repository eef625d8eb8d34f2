"""Read the code examples in the documentation."""

import re

from testing.paths import REPOSITORY_ROOT


def read_code_examples(page, language):
    """Return every fenced `language` block in `page`, a path relative to the repository."""
    markdown = (REPOSITORY_ROOT / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", markdown, re.DOTALL)


def read_code_example(page, language):
    """Return the first fenced `language` block in `page`."""
    return read_code_examples(page, language)[0]
