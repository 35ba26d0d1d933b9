"""Downloads one file of a model from the Hugging Face Hub into its cache, for src/formats/hub.cpp.

usage: python -m lockstep.hub OWNER/MODEL REVISION FILE CACHE

It exits with 0 if the file is then in the cache, or if the model has no such file. Otherwise it prints one line on why.
"""

import os
import signal
import sys
import threading
from http import HTTPStatus

from lockstep.errors import InputError

BUSY_STATUSES = {408, 429, 500, 502, 503, 504}


def download(repository: str, revision: str, file: str, cache: str) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # The library reads this when it is imported.
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        hf_hub_download(repository, file, revision=revision, cache_dir=cache, library_name="lockstep")
    except errors.GatedRepoError:
        raise InputError(
            f"'{repository}' is a gated model: accept its terms at {constants.ENDPOINT}/{repository}, "
            "and then set HF_TOKEN to a token of that account"
        ) from None
    except Exception as error:  # Those of the library, of its HTTP client and of the file system share no base.
        # When the hub gives no usable answer, the library reports that the cache lacks the file.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
        if status != HTTPStatus.NOT_FOUND:
            url = f"{constants.ENDPOINT}/{repository}/resolve/{revision}/{file}"
            raise InputError(explain_failure(cause or error, status, repository, url)) from None


def explain_failure(cause: BaseException, status: int | None, repository: str, url: str) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            f"'{repository}' is not a file here, and the Hugging Face Hub offers no such model (HTTP {status}); "
            "check the name, or set HF_TOKEN if it is private"
        )
    if status in BUSY_STATUSES:
        return f"cannot download {url}: the Hugging Face Hub is busy (HTTP {status}); try again later"
    if isinstance(cause, OSError) and cause.filename:
        return f"cannot use the cache {cause.filename}: {cause.strerror}; set HF_HUB_CACHE"

    reason = " ".join(str(cause).split()).rstrip(".")
    return f"cannot download {url}: {reason}. On a machine without the internet, copy the file there and give its path"


def interrupt_when_input_ends() -> None:
    """Standard input ends when lockstep does, even if it is killed. The library then removes its partial file."""
    main_thread = threading.get_ident()

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        signal.pthread_kill(main_thread, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with SIGINT ignored.
    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    repository, revision, file, cache = sys.argv[1:]
    try:
        interrupt_when_input_ends()
        download(repository, revision, file, cache)
    except InputError as error:
        print(error)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(1)


if __name__ == "__main__":
    main()
