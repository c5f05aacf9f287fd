"""The user's Google credentials."""

from functools import cache

import google.auth
from google.auth.credentials import Credentials
from google.auth.exceptions import DefaultCredentialsError
from google.auth.transport.requests import AuthorizedSession

from tpustack.clients.http import LOGIN_ADVICE
from tpustack.spec.errors import TpustackError

# Without the second, GKE knows a service account only by its number, and RBAC by e-mail address fails.
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]


@cache
def google_credentials() -> Credentials:
    try:
        credentials: Credentials = google.auth.default(scopes=_SCOPES)[0]
    except DefaultCredentialsError as error:
        raise TpustackError(f"found no Google credentials. {LOGIN_ADVICE}") from error
    return credentials


def google_session() -> AuthorizedSession:
    """Only for Google's own hosts: it adds the user's token to every request."""
    return AuthorizedSession(google_credentials())
