"""The page's files are served right even where the system's table of media types is wrong."""

import re
import subprocess
import sys
from http.client import HTTPConnection

from kennfeld.engines.external.processes import kill_process_tree

# What a Windows registry often holds.
SERVER = """
import mimetypes
for ending in (".js", ".css", ".html"):
    mimetypes.add_type("text/plain", ending)
import kennfeld.__main__
"""
EXPECTED = {
    "/": "text/html",
    "/static/app.js": "text/javascript",
    "/static/plotly.js": "text/javascript",
    "/static/app.css": "text/css",
}


def test_scripts_and_styles_have_their_media_types(tmp_path):
    line = [sys.executable, "-c", SERVER, "serve", tmp_path]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            port, token = re.search(r"127.0.0.1:(\d+)/\?token=(\S+)", process.stdout.readline()).groups()
            found = {}
            for path in EXPECTED:
                connection = HTTPConnection("127.0.0.1", int(port), timeout=60)
                connection.request("GET", path, headers={"X-Token": token})
                found[path] = connection.getresponse().headers.get_content_type()
                connection.close()
        finally:
            kill_process_tree(process)
    assert found == EXPECTED
