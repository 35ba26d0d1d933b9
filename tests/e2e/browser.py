"""Opens a report in headless Chromium, which is kept off every network."""

import html
import re
import subprocess

from program import DEADLINE

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"]


def opened(page, scratch, then=""):
    """The page's body once it has been drawn and the script `then` has run, without its scripts."""
    (scratch / "opened.html").write_text(page.read_text().replace("</body>", f"<script>{then}</script></body>"))
    words = ["chromium", *FLAGS, f"--user-data-dir={scratch}/profile", "--dump-dom", (scratch / "opened.html").as_uri()]
    done = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE, check=True)
    assert [line for line in done.stderr.splitlines() if "CONSOLE" in line] == []
    return re.sub(r"<script.*?</script>", "", done.stdout.split("<body>")[1], flags=re.S)


def charts_in(body):
    return [html.unescape(title) for title in re.findall(r'<canvas[^>]*? aria-label="(.*?)"', body)]
