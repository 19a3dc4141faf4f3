"""A client for OpenAI-compatible chat completions, with a disk cache."""

import hashlib
import json
import os
import urllib.parse
from collections.abc import Callable
from typing import Any

import requests

from spectf_jax.errors import InputError, format_option
from spectf_jax.files import get_cache_directory, replace_atomically

API_KEY_VARIABLE = "SPECTF_LANGUAGE_MODEL_KEY"
TIMEOUT_VARIABLE = "SPECTF_LANGUAGE_MODEL_TIMEOUT"
_DEFAULT_TIMEOUT_SECONDS = 300
_MAX_ANSWER_TOKENS = 8192
_ENDPOINT = "/chat/completions"


class ChatClient:
    """Sends requests to a base URL such as `http://localhost:11434/v1#MODEL`."""

    def __init__(self, url: str) -> None:
        parts = urllib.parse.urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError(
                f"{format_option('language_model')} must be a URL such as "
                f"http://localhost:8080/v1#MODEL. Put any key in {API_KEY_VARIABLE}."
            )
        path = (parts.path.rstrip("/") or "/v1").removesuffix(_ENDPOINT) + _ENDPOINT
        self._url = parts._replace(path=path, fragment="").geturl()
        self._name = f"The language model at {parts.netloc}"
        self._model = parts.fragment
        self._key = os.environ.get(API_KEY_VARIABLE, "").strip()
        timeout = os.environ.get(TIMEOUT_VARIABLE, str(_DEFAULT_TIMEOUT_SECONDS))
        if not timeout.replace(".", "", 1).isdecimal() or not float(timeout):
            raise InputError(
                f"{TIMEOUT_VARIABLE} must be a positive number of seconds: {timeout!r}."
            )
        self._timeout = float(timeout)

    def request_json(
        self, instructions: str, data: str, schema: dict[str, Any], validate: Callable[[Any], None]
    ) -> Any:
        """Returns the model's JSON answer. It is cached once `validate` has accepted it."""
        body = {
            **({"model": self._model} if self._model else {}),
            "messages": [
                {"role": "system", "content": instructions},
                {"role": "user", "content": data},
            ],
            "temperature": 0,
            "max_tokens": _MAX_ANSWER_TOKENS,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "claims", "strict": True, "schema": schema},
            },
        }
        digest = hashlib.sha256(json.dumps([self._url, body]).encode()).hexdigest()
        path = get_cache_directory("statements") / f"{digest}.json"
        is_cached = path.exists()
        content = path.read_text("utf-8") if is_cached else self._post_request(body)
        try:
            answer = json.loads(content)
        except ValueError as error:
            origin = (
                f"The cached answer {path}" if is_cached else f"{self._name} gave an answer that"
            )
            raise InputError(f"{origin} is not JSON: {content[:200]!r}.") from error
        validate(answer)
        if not is_cached:
            with replace_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps(answer), "utf-8")
        return answer

    def _post_request(self, body: dict[str, Any]) -> str:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            # A redirect would send the text to an address that the user did not name.
            response = requests.post(
                self._url, json=body, headers=headers, timeout=self._timeout, allow_redirects=False
            )
        except requests.Timeout as error:
            raise InputError(
                f"{self._name} did not answer within {self._timeout:g} s. Raise {TIMEOUT_VARIABLE}."
            ) from error
        except requests.RequestException as error:
            raise InputError(f"{self._name} cannot be reached: {type(error).__name__}.") from None
        excerpt = (response.text.replace(self._key, "***") if self._key else response.text)[:300]
        if response.status_code != 200:
            hint = f" Check {API_KEY_VARIABLE}." * (response.status_code in (401, 403))
            raise InputError(
                f"{self._name} returned HTTP {response.status_code}: {excerpt!r}.{hint}"
            )
        try:
            choice = response.json()["choices"][0]
            content, refusal = choice["message"].get("content"), choice["message"].get("refusal")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{self._name} returned no chat completion: {excerpt!r}.") from error
        if refusal or choice.get("finish_reason") == "content_filter":
            raise InputError(
                f"{self._name} refused the statement: {refusal or 'content filter'!r}."
            )
        if choice.get("finish_reason") == "length":
            raise InputError(f"{self._name} reached its token limit. Split the statement.")
        return str(content or "")
