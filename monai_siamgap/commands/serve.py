"""Grade the films that a PACS sends or a program uploads, until stopped."""

import argparse
from dataclasses import fields
from pathlib import Path

from monai_siamgap.commands.startup import import_monai_quickly
from monai_siamgap.errors import UserError
from monai_siamgap.service.settings import TOKEN_VARIABLE, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--store", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier store to continue it")
    add("--dicom-port", type=int, metavar="N", help=f"for C-ECHO and C-STORE (default: {Settings.dicom_port})")
    add("--http-port", type=int, metavar="N", help=f"for /predict, /health and /docs (default: {Settings.http_port})")
    add("--send-to", metavar="AET@HOST:PORT", help="the PACS that gets the results")
    add("--bundle", type=Path, metavar="DIR", help="a trained bundle (default: the installed one)")
    add("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")
    add("--ae-title", metavar="AET", help=f"the service's own (default: {Settings.ae_title})")
    add("--keep-days", type=float, metavar="N", help=f"keep films this long, or inf (default: {Settings.keep_days})")
    add("--max-upload-mb", type=float, metavar="N", help=f"refuse larger files (default: {Settings.max_upload_mb})")
    add(
        "--film-timeout",
        type=float,
        metavar="SECONDS",
        help=f"the most to decode one (default: {Settings.film_timeout})",
    )
    add("--host", metavar="ADDRESS", help=f"any other than {Settings.host} needs --allow and a token")
    add("--allow", action="append", metavar="AET[@ADDRESS]", help="a DICOM caller to accept; repeat it for each")
    add("--token-file", type=Path, metavar="FILE", help=f"holds the HTTP token (default: ${TOKEN_VARIABLE})")
    add("--tls-cert", type=Path, metavar="PEM", help="use TLS on both ports, with this certificate")
    add("--tls-key", type=Path, metavar="PEM", help="its private key, unless the certificate's file holds it")
    add("--tls-ca", type=Path, metavar="PEM", help="DICOM callers need a certificate from this authority")
    add("--send-tls-ca", type=Path, metavar="PEM", help="send over TLS, to a PACS that this authority vouches for")


def run(options: argparse.Namespace) -> int:
    given = {field.name: getattr(options, field.name) for field in fields(Settings) if field.init}
    settings = Settings(**{name: value for name, value in given.items() if value is not None})
    import_monai_quickly()
    try:
        from monai_siamgap.service.serving import serve
    except ModuleNotFoundError as error:
        raise UserError(f"the service needs {error.name}: install monai-siamgap with its [all] extra") from error

    serve(settings, options.bundle, options.device)
    return 0
