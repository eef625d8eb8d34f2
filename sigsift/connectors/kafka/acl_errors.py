"""Name the ACL whose absence caused a Kafka authorization error."""

from kafka import errors

from sigsift.errors import InputError


def find_missing_acl(error: Exception, topic: str) -> str | None:
    """Return the missing ACL, such as 'Read on topic "in"', or None if `error` has another cause.

    `topic` is the topic that the failed call used.
    """
    resource = error.args[0] if error.args else None
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return f'Read on group "{resource}"' if resource else "Read on its consumer group"
    # kafka-python gives a producer's topic as a string, and a consumer's as a set or not at all.
    if isinstance(error, errors.TopicAuthorizationFailedError) and not isinstance(resource, str):
        return " and ".join(f'Read on topic "{name}"' for name in sorted(resource or [topic]))
    # A producer that may write to no topic is denied a producer id, which only the text shows.
    if "AuthorizationFailedError" in str(error):
        return f'Write on topic "{topic}"'
    return None


def create_acl_error(acl: str) -> InputError:
    """Return the error that tells the user to grant `acl`."""
    return InputError(f"Kafka's ACLs do not allow sigsift {acl}. Grant it with kafka-acls.sh.")
