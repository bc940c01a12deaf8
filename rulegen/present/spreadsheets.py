"""The CSV cells that a spreadsheet would run, in patterns that Python and Arrow read alike."""

import re

ESCAPE = "'"
_SPACE = r" \t\n\v\f\r"
# Some spreadsheets trim spaces first, or accept full-width signs.
FORMULA = rf"^[{_SPACE}\x00]*[-+=@＝＋－＠]"
# Numbers, phone numbers and lone signs start in the same way, but can call or refer to nothing.
_NUMBER = "[-+] ?[$€£¥₹]? ?[.,]?[0-9][0-9.,'’ \xa0\u202f]*(e[-+]?[0-9]+)? ?[%$€£¥₹]?"
_PHONE = "[+][ (]*[0-9][-0-9 ()./\xa0]*( ?(x|ext[.]?) ?[0-9]+)?"
HARMLESS = rf"(?i)^[{_SPACE}]*({_NUMBER}|{_PHONE}|[-+]inf(inity)?|[-+]+|-[0-9.]*)[{_SPACE}]*$"


def inert(cell: str) -> str:
    is_live = re.match(FORMULA, cell) and not re.match(HARMLESS, cell, re.ASCII)
    return ESCAPE + cell if is_live else cell
