"""Rule files with known faults."""

from pathlib import Path

# Golf as C4.5 grew it, with no `else` anywhere, so that some rows get no answer.
_GOLF = """\
def play(Outlook, Temperature, Humidity, Wind):
    if Temperature <= 83:
        if Outlook == "Rain":
            if Wind == "Weak":
                return "Yes"
            if Wind == "Strong":
                return "No"
        if Outlook == "Overcast":
            return "Yes"
        if Outlook == "Sunny":
{sunny}
    if Temperature > 83:
        return "No"
"""
_SUNNY = """\
            if Humidity > 65:
                if Wind == "Strong":
                    return "Yes"
                if Wind == "Weak":
                    return "Yes"\
"""
_FILES = {
    "grown.py": _GOLF.format(sunny=_SUNNY),
    "pruned.py": _GOLF.format(sunny='            return "Yes"'),
    "parcels.sql": """\
SELECT CASE
    WHEN lower(p.remark) LIKE '%glass%' THEN 'by hand'
    WHEN p.area IN ('north', 'south') AND p.kilos BETWEEN 0 AND 2 THEN 'post'
    WHEN p.area = 'north' AND p.kilos >= 3 THEN 'lorry'
    WHEN p.area = 'south' AND p.kilos = 1 THEN 'express'
    WHEN p.area <> 'north' THEN 'plane'
END AS service
FROM parcels AS p
""",
}


def write_worked_files():
    for name, text in _FILES.items():
        Path(name).write_text(text)
