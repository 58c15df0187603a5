"""The console's pages. Nothing here changes the node."""

import io
from datetime import datetime
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import pydicom
from fastapi import FastAPI, HTTPException, Query, Response
from fastapi import Path as PathParameter
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from engine.bundle import Bundle
from engine.reports.options import ResultKind
from engine.version import VERSION
from node.console.guard import HEALTH_PATH, guard
from node.console.monitoring import Monitor
from node.ledger import Ledger, Result, State
from node.settings import GIB, Settings
from node.spool import Spool
from node.wording import describe

PAGE_STUDIES = 50
StudyId = Annotated[int, PathParameter(gt=0, lt=2**62)]


def create_app(settings: Settings, ledger: Ledger) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.middleware("http")(partial(guard, settings.console))
    spool, monitor = Spool(settings.data), Monitor(settings, ledger)
    templates = Environment(loader=PackageLoader("node.console"), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"clock": _clock, "words": lambda name: name.replace("_", " ")}

    def page(name: str, **values: Any) -> HTMLResponse:
        common = {"page": name, "settings": settings, "version": VERSION, "search": ""}
        template = templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(common | values, problems=monitor.problems()))

    def summary_file(result: Result | None) -> Path | None:
        paths = (spool.root / file["path"] for file in (result.files if result else ()) if _is_summary(file))
        return next(filter(Path.is_file, paths), None)

    @app.get("/")
    def studies(
        state: State | None = None, before: Annotated[int, Query(ge=0, lt=2**62)] = 0, search: str = ""
    ) -> Response:
        search = search.strip()
        found = ledger.search(search) if search else ledger.newest(state, before, PAGE_STUDIES + 1)
        if search and len(found) == 1:
            return RedirectResponse(f"/studies/{found[0].id}")
        older = found[PAGE_STUDIES - 1].id if len(found) > PAGE_STUDIES else None
        counts = ledger.counts()
        return page(
            "studies", studies=found[:PAGE_STUDIES], counts=counts, state=state, search=search, older=older
        )

    @app.get("/studies/{study_id}")
    def study(study_id: StudyId) -> Response:
        if not (record := ledger.study(study_id)):
            raise HTTPException(404, "There is no such study.")
        result = ledger.result(study_id)
        lines = list(describe(result.typed())) if result else []
        events = ledger.timeline(study_id)
        return page("study", study=record, lines=lines, events=events, has_summary=bool(summary_file(result)))

    @app.get("/studies/{study_id}/summary.png")
    def summary(study_id: StudyId) -> Response:
        if not (path := summary_file(ledger.result(study_id))):
            raise HTTPException(404, "This study has no summary picture in the spool.")
        png = io.BytesIO()
        Image.fromarray(pydicom.dcmread(path).pixel_array).save(png, "PNG", compress_level=1)
        return Response(png.getvalue(), media_type="image/png")

    @app.get("/system")
    def system() -> Response:
        return page(
            "system",
            backlogs={backlog.destination: backlog for backlog in ledger.backlogs()},
            workers=spool.workers(),
            # The spool's copies are those that run: the originals may have changed since the start.
            bundles=[Bundle.open(folder) for folder in sorted(spool.models.iterdir())],
            free_gib=spool.free_bytes / GIB,
            events=ledger.timeline(None, 20),
        )

    @app.get(HEALTH_PATH)
    def health() -> Response:
        ledger.counts()  # fails when the ledger does
        found = monitor.problems()
        return JSONResponse({"healthy": not found, "problems": found}, 503 if found else 200)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(monitor), media_type=CONTENT_TYPE_LATEST)

    @app.get("/console.css")
    def style() -> Response:
        return Response((files("node.console") / "templates/console.css").read_bytes(), media_type="text/css")

    return app


def _is_summary(file: dict[str, str]) -> bool:
    return file["kind"] == ResultKind.SUMMARY


def _clock(epoch_s: float | None) -> str:
    return f"{datetime.fromtimestamp(epoch_s):%Y-%m-%d %H:%M:%S}" if epoch_s else "–"
