"""Print docs/selection.schema.json, generated from the message classes."""

import json

from sigsift.message import Selection

JSON_SCHEMA_DIALECT = "https://json-schema.org/draft/2020-12/schema"

if __name__ == "__main__":
    print(json.dumps({"$schema": JSON_SCHEMA_DIALECT} | Selection.model_json_schema(), indent=2))
