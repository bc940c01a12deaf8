"""Messages that GitHub Actions shows beside a line of a file."""

from rulegen.syntax.wording import printable


def annotation(level: str, file: str, line: int, end_line: int, title: str, message: str) -> str:
    """A workflow command, on one line. Only the line ends in `message` are obeyed."""
    file = _escaped(printable(file)).replace(":", "%3A").replace(",", "%2C")
    text = "%0A".join(_escaped(printable(part)) for part in message.split("\n"))
    return f"::{level} file={file},line={line},endLine={end_line},title={title}::{text}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25")
