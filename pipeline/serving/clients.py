"""Who may call the service: the signed tokens of CDS Hooks, checked against keys in a file."""

import logging
import time
from pathlib import Path
from typing import Any

import jwt
from pydantic import BaseModel, Field, ValidationError

from afa.core.errors import InputError

# By key type. None is symmetric, so a public key cannot be made to sign.
ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}
FEWEST_RSA_BITS = 2048
CLOCK_SECONDS = 60  # by which a client's clock may be wrong
LONGEST_SECONDS = 3600  # that a token may have left, as its `jti` is remembered until then

logger = logging.getLogger(__name__)


class Client(BaseModel, extra="forbid"):
    iss: str
    keys: list[dict[str, Any]] = Field(min_length=1)


class ClientsFile(BaseModel, extra="forbid"):
    url: str = Field(pattern=r"^https?://[^/\s]+")  # a request's own Host could name any audience
    clients: list[Client] = Field(min_length=1)


class Clients:
    def __init__(self, path: Path) -> None:
        try:
            given = ClientsFile.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise InputError(f"--clients {path} cannot be read as UTF-8 text: {error}") from error
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"--clients {path}: {'.'.join(map(str, first['loc'])) or 'the file'}: "
                f'{first["msg"]}. Write {{"url": "https://…", "clients": [{{"iss": "…", '
                '"keys": [a public JSON Web Key]}]}'
            ) from error
        self.url = given.url.rstrip("/")
        self._keys: dict[tuple[str, str], tuple[Any, list[str]]] = {}
        for client in given.clients:
            for key in (key for key in client.keys if key.get("use", "sig") == "sig"):
                where = f"--clients {path}: a key of {client.iss}"
                if not isinstance(kid := key.get("kid"), str) or (client.iss, kid) in self._keys:
                    raise InputError(f"{where} needs a `kid` of its own")
                self._keys[client.iss, kid] = _public_key(key, where)
        self._used: dict[tuple[str, str], float] = {}  # by issuer and `jti`: when it can be dropped

    def admit(self, authorization: str, path: str) -> bool:
        """For the event loop's thread only. The caller is not told why a token is refused."""
        scheme, _, token = authorization.partition(" ")
        try:
            self._check(token.strip() if scheme.lower() == "bearer" else "", self.url + path)
        except (jwt.PyJWTError, TypeError, ValueError) as error:
            cause = error if isinstance(error, InputError) else type(error).__name__
            logger.warning("A token was refused: %s.", cause)
            return False
        return True

    def _check(self, token: str, audience: str) -> None:
        claimed = jwt.decode_complete(token, options={"verify_signature": False})
        issuer, kid = claimed["payload"].get("iss"), claimed["header"].get("kid")
        if (issuer, kid) not in self._keys:
            raise InputError("--clients has no key for its `iss` and `kid`")
        key, algorithms = self._keys[issuer, kid]
        claims = jwt.decode(
            token,
            key,
            algorithms,
            audience=audience,
            leeway=CLOCK_SECONDS,
            options={"require": ["aud", "exp", "iat", "jti"]},
        )
        now, ends = time.time(), int(claims["exp"])
        if ends > now + LONGEST_SECONDS + CLOCK_SECONDS:
            raise InputError("it lasts for more than an hour")
        while self._used and self._used[oldest := next(iter(self._used))] < now:
            del self._used[oldest]
        if (issuer, claims["jti"]) in self._used:
            raise InputError("its `jti` has been used")
        self._used[issuer, claims["jti"]] = ends + CLOCK_SECONDS + 1


def _public_key(written: dict[str, Any], where: str) -> tuple[Any, list[str]]:
    """The key, and the algorithms that it may check."""
    usable = ALGORITHMS.get(str(written.get("kty")), [])
    algorithms = [name for name in usable if written.get("alg", name) == name]
    if not algorithms or "d" in written:
        raise InputError(f"{where} is private, shared or not for signing: give the public key")
    try:
        key = jwt.PyJWK(written).key
    except jwt.PyJWTError as error:
        raise InputError(f"{where} is no JSON Web Key: {error}") from error
    if written["kty"] == "RSA" and key.key_size < FEWEST_RSA_BITS:
        raise InputError(f"{where} has fewer than {FEWEST_RSA_BITS} bits")
    return key, algorithms
