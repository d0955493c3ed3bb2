"""The `[http]` table: where the console, /metrics and /healthz are served."""

import ipaddress
import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from monitord.errors import UsageError
from monitord.settings import LocalPath, Settings

MIN_TOKEN_LENGTH = 16
MAX_TOKEN_LENGTH = 1024


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class HttpSettings(Settings):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address to listen on. Any other than a loopback address needs `token_file`."""
    port: Annotated[int, Field(ge=0, le=65535)] = 9464
    """0 takes any free port."""
    token_file: LocalPath | None = None
    """Holds the secret that every page and client must then give."""

    @model_validator(mode="after")
    def _token_off_loopback(self) -> Self:
        if not self.token_file and not is_loopback(self.host):
            raise ValueError(f"other machines can reach host {self.host!r}, so it needs a token_file")
        return self

    @property
    def url(self) -> str:
        """Where a client on this machine finds the server, with no trailing slash."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def token(self) -> str | None:
        if self.token_file is None:
            return None
        try:
            token = self.token_file.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise UsageError(f"http.token_file: cannot read {self.token_file}: {error}") from error
        if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},{MAX_TOKEN_LENGTH}}}", token):
            raise UsageError(
                f"http.token_file: {self.token_file} must hold one word of {MIN_TOKEN_LENGTH} to "
                f"{MAX_TOKEN_LENGTH} ASCII characters; make one with: openssl rand -hex 24"
            )
        return token
