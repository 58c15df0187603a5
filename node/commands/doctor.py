"""`breastrisk doctor`"""

import typer

from node.commands.options import Config, Data


def doctor(
    config: Config = None,
    data: Data = None,
) -> None:
    """Check settings, disk, broker, codecs, device, bundles and destinations, and say how to mend them."""
    from engine.errors import InputError
    from node.diagnosis import diagnose
    from node.settings import load_settings

    try:
        settings = load_settings(config, data=data)
    except InputError as error:
        _print("settings", False, str(error))
        raise typer.Exit(1) from None
    _print("settings", True, f"{settings.ae_title} on {settings.host}, port {settings.port}")
    healthy = True
    for finding in diagnose(settings):
        _print(finding.subject, finding.passed, finding.message)
        healthy &= finding.passed
    raise typer.Exit(0 if healthy else 1)


def _print(subject: str, passed: bool, message: str) -> None:
    mark = typer.style("ok  ", fg="green") if passed else typer.style("FAIL", fg="red", bold=True)
    typer.echo(f"{mark} {subject:<15} {message}".replace("\n", "\n" + " " * 21))
