"""The failures that users are told about. Each message stands on its own."""


class ProfileError(Exception):
    """Something could not be read, found, captured or saved. The message says what and why."""


class UsageError(ProfileError, ValueError):
    """The request itself is wrong: an unknown view, option or host, or a value out of range."""


class NotFoundError(ProfileError):
    """There is no such run."""


class StorageError(ProfileError):
    """The storage failed, or the file is no longer the same. Trying again may work."""


class DamagedError(ProfileError):
    """A reader cannot use a file. The message gives the cause; the store adds the file's name."""


class UnavailableError(ProfileError):
    """A view has no data in this run. The message says why, and how to record that data."""
