"""OHIF in Chromium, in front of an Orthanc. Fetch `ohif_files` before entering a `Network`."""

import io
import json
import shutil
import subprocess
import tarfile
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image

from tests.system.programs import PATIENCE_S

VERSION = "3.13.2"
CACHE = Path.home() / ".cache" / "breastrisk-viewer"
_FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"]
_SOURCE = {
    **dict.fromkeys(("qidoRoot", "wadoRoot", "wadoUriRoot"), "/dicom-web"),
    **dict.fromkeys(("imageRendering", "thumbnailRendering"), "wadors"),
    "name": "orthanc",
    "enableStudyLazyLoad": True,
    "omitQuotationForMultipartRequest": True,
    "bulkDataURI": {"enabled": True},
}
_CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "investigationalUseDialog": {"option": "never"},
    "showCPUFallbackMessage": False,
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": _SOURCE,
        }
    ],
}
_FIND = """uid => window.services?.displaySetService.activeDisplaySets
    .find(set => set.SeriesInstanceUID === uid)?.displaySetInstanceUID"""
_VIEWPORT = """window.services.cornerstoneViewportService.getCornerstoneViewport(
    window.services.viewportGridService.getActiveViewportId())"""


def ohif_files():
    """The viewer's folder, fetched once by npm, and configured for no server but ours."""
    folder = CACHE / VERSION
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            subprocess.run(["npm", "pack", "--silent", f"@ohif/app@{VERSION}"], cwd=draft, check=True)
            with tarfile.open(next(Path(draft).glob("*.tgz"))) as archive:
                archive.extractall(draft, filter="data")
            (Path(draft) / "package" / "dist").rename(folder)
    (folder / "app-config.js").write_text(f"window.config = {json.dumps(_CONFIG)};")
    return folder


class _Site(SimpleHTTPRequestHandler):
    """The viewer's files, with /dicom-web passed on to Orthanc."""

    def do_GET(self):
        with suppress(ConnectionError):
            if self.path.startswith("/dicom-web"):
                return self._forward()
            if not Path(self.translate_path(self.path)).is_file():
                self.path = "/index.html"
            return super().do_GET()

    def _forward(self):
        with closing(HTTPConnection("127.0.0.1", self.server.orthanc_port)) as orthanc:
            orthanc.request(
                "GET", self.path, headers={name: self.headers[name] for name in ("Host", "Accept")}
            )
            answer = orthanc.getresponse()
            body = answer.read()
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.getheader("Content-Type", ""))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Viewer:
    def __init__(self, page, url):
        self.page, self.url = page, url

    def open(self, study_uid):
        self.page.goto(f"{self.url}/viewer?StudyInstanceUIDs={study_uid}")
        self.page.wait_for_selector("canvas.cornerstone-canvas")

    def show(self, series_uid):
        """Double-click a series in the list, as a reader does."""
        display_set = self.page.wait_for_function(_FIND, arg=series_uid).json_value()
        self.page.dblclick(f"#thumbnail-{display_set}")

    def image_uid(self):
        """The SOP instance UID of the image in the viewport."""
        image_id = self.page.evaluate(f"{_VIEWPORT}?.getCurrentImageId() ?? ''")
        return image_id.partition("/instances/")[2].partition("/")[0]

    def scroll_to(self, image_uid):
        script = f"""uid => {{
            const viewport = {_VIEWPORT};
            const index = viewport.getImageIds().findIndex(id => id.includes(`/${{uid}}/`));
            return viewport.setImageIdIndex(index);
        }}"""
        self.page.evaluate(script, image_uid)

    def pane(self):
        """The viewport as it is on the screen, (rows, columns, RGB)."""
        shot = self.page.screenshot(clip=self.page.locator("[data-cy=viewport-pane]").bounding_box())
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))

    def to_image(self, points):
        """From (row, column) in the pane to (row, column) in the image that it shows."""
        script = f"""points => {{
            const viewport = {_VIEWPORT};
            const pane = document.querySelector('[data-cy=viewport-pane]').getBoundingClientRect();
            const canvas = viewport.canvas.getBoundingClientRect();
            return points.map(([y, x]) => Array.from(viewport.getImageData().imageData.worldToIndex(
                viewport.canvasToWorld([x + pane.x - canvas.x, y + pane.y - canvas.y]))));
        }}"""
        return np.array(self.page.evaluate(script, (np.asarray(points) + 0.5).tolist()))[:, 1::-1]


@contextmanager
def viewer(files, orthanc):
    from playwright.sync_api import sync_playwright

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Site, directory=files)) as server:
        server.orthanc_port = orthanc.http_port
        threading.Thread(target=server.serve_forever).start()
        try:
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
                page = browser.new_page(viewport={"width": 1500, "height": 950}, service_workers="block")
                page.set_default_timeout(PATIENCE_S * 1000)
                page.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
                yield Viewer(page, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
