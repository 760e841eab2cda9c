"""TLS for the connection to a scheduler. Dask's own configuration supplies the settings that the user leaves out."""

import os
import ssl

import dask.config
from distributed import Security

from covmodel.errors import CovmodelError

File = str | os.PathLike[str] | None

OPTION_BY_FIELD = {"tls_ca_file": "--tls-ca-file", "tls_client_cert": "--tls-cert", "tls_client_key": "--tls-key"}
REQUIRED_OPTIONS = ("--tls-ca-file", "--tls-cert")  # the certificate's file may hold its key too
ENCRYPTED_PROTOCOLS = ("tls://", "wss://")


def address_and_security(address: str, ca_file: File, cert: File, key: File) -> tuple[str, Security]:
    """Return the address with its protocol, and the settings with which to join it.

    If anything asks for TLS, an address that is not encrypted is refused.
    """
    arguments = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    given = {field: os.fspath(file) for field, file in arguments.items() if file}
    security = Security(**given)
    files = _files_by_option(security)
    wants_tls = bool(given) or _configuration_wants_tls(names_files=bool(files))

    if "://" not in address:
        protocol = "tls" if wants_tls else dask.config.get("distributed.comm.default-scheme")
        address = f"{protocol}://{address}"
    security.require_encryption = address.startswith(ENCRYPTED_PROTOCOLS)
    if security.require_encryption:
        _check_files(address, files, security)
    elif wants_tls:
        source = "The --tls options ask" if given else "Dask's configuration (distributed.comm) asks"
        raise CovmodelError(
            f"{source} for TLS, but {address} is not encrypted. "
            "Start the scheduler with TLS, and give the tls:// address that it prints."
        )
    return address, security


def _files_by_option(security: Security) -> dict[str, str]:
    """Return the client's TLS files that are set, whether by an argument or by Dask's configuration."""
    files = {option: getattr(security, field) for field, option in OPTION_BY_FIELD.items()}
    return {option: file for option, file in files.items() if file}


def _configuration_wants_tls(names_files: bool) -> bool:
    """Return whether Dask's configuration asks for TLS. Unless it says so either way, naming a file does."""
    required = dask.config.get("distributed.comm.require-encryption")
    return names_files if required is None else bool(required)


def _check_files(address: str, files: dict[str, str], security: Security) -> None:
    """Check that the TLS files are given, can be read, and belong together."""
    missing = [option for option in REQUIRED_OPTIONS if option not in files]
    if missing:
        raise CovmodelError(
            f"{address} needs {' and '.join(missing)}. Give --tls-ca-file, --tls-cert and --tls-key, or set "
            "ca-file, client.cert and client.key under distributed.comm.tls in Dask's configuration."
        )
    # Dask also takes a file's text in place of its path, and no message may show that.
    paths = {option: file for option, file in files.items() if "\n" not in file}
    for option, path in paths.items():
        try:
            open(path, "rb").close()
        except OSError as error:
            raise CovmodelError(f"Cannot read {path} ({option}): {error.strerror}.") from None
    try:
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise CovmodelError(
            f"Cannot use the TLS files {', '.join(paths.values())}: {error.reason or error}. Each must be in PEM "
            "format, and --tls-key must be the key of --tls-cert."
        ) from None
