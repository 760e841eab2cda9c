"""TLS for the connection to a scheduler: what is given here, and Dask's own configuration for the rest."""

import os
import ssl

import dask.config
from distributed import Security

from covmodel.errors import CovmodelError

File = str | os.PathLike[str] | None
OPTIONS = {"tls_ca_file": "--tls-ca-file", "tls_client_cert": "--tls-cert", "tls_client_key": "--tls-key"}


def secure(address: str, ca_file: File, cert: File, key: File) -> tuple[str, Security]:
    """The address with its protocol, and the settings to join it with. Any TLS setting rules out a clear one."""
    given = {field: os.fspath(file) for field, file in zip(OPTIONS, (ca_file, cert, key), strict=True) if file}
    security = Security(**given)
    files = {option: file for field, option in OPTIONS.items() if (file := getattr(security, field))}
    required = dask.config.get("distributed.comm.require-encryption")
    wanted = bool(given or (files if required is None else required))
    if "://" not in address:
        address = f"{'tls' if wanted else dask.config.get('distributed.comm.default-scheme')}://{address}"
    security.require_encryption = address.startswith(("tls://", "wss://"))
    if security.require_encryption:
        _check_files(address, files, security)
    elif wanted:
        source = "The --tls options ask" if given else "Dask's configuration (distributed.comm) asks"
        raise CovmodelError(
            f"{source} for TLS, but {address} is not encrypted. "
            "Start the scheduler with TLS, and give the tls:// address that it prints."
        )
    return address, security


def _check_files(address: str, files: dict[str, str], security: Security) -> None:
    if missing := [option for option in ("--tls-ca-file", "--tls-cert") if option not in files]:
        raise CovmodelError(
            f"{address} needs {' and '.join(missing)}. Give --tls-ca-file, --tls-cert and --tls-key, or set "
            "ca-file, client.cert and client.key under distributed.comm.tls in Dask's configuration."
        )
    paths = {option: file for option, file in files.items() if "\n" not in file}  # Dask also takes a file's text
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
