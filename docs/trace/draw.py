#!/usr/bin/env python3
"""Draws a small trace for the manual. Usage: draw.py TRACE.json > PICTURE.svg"""

import json
import sys
from html import escape

WIDTH, LEFT, TOP, ROW, BAR = 1000, 150, 30, 62, 24
COLOURS = ["#f2c879", "#9cc9ec", "#a9dba4", "#d9b3e6", "#f2a9a0", "#c9c9c9"]
MARKS = {"steal": ("▲", "#1a7f37"), "hand-off": ("◆", "#cf222e")}


def of(*phases):
    return [event for event in events if event["ph"] in phases]


def place(event):
    return LEFT + (event["ts"] - start) * scale, TOP + ROW * list(tracks).index(event["tid"])


def text(x, y, words, anchor="middle", colour="#222"):
    print(f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>')


if len(sys.argv) != 2:
    sys.exit(__doc__)
with open(sys.argv[1], encoding="utf-8") as file:
    events = json.load(file)["traceEvents"]
tracks = {event["tid"]: event["args"]["name"] for event in of("M") if event["name"] == "thread_name"}
start = min(event["ts"] for event in of("X"))
length = max(event["ts"] + event["dur"] for event in of("X")) - start
scale, bottom = (WIDTH - LEFT - 20) / length, TOP + ROW * len(tracks)
names = list(dict.fromkeys(event["name"] for event in of("X")))

print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom}" font-family="sans-serif" font-size="11">')
print('<marker id="tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">')
print('<path d="M0 0L6 3L0 6z"/></marker><rect width="100%" height="100%" fill="white"/>')
for tick in range(int(length / 1000) + 1):
    x = LEFT + tick * 1000 * scale
    print(f'<path d="M{x:.1f} 18V{bottom - 22}" stroke="#ddd"/>')
    text(x, 14, f"{tick} ms")
for row, title in enumerate(tracks.values()):
    text(LEFT - 10, TOP + ROW * row + 16, title, "end")
for run in of("X"):
    (x, y), width = place(run), max(1, run["dur"] * scale)
    colour = COLOURS[names.index(run["name"]) % len(COLOURS)]
    print(f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{BAR}" fill="{colour}" stroke="#666" stroke-width=".5"/>')
    if width > 6 * len(run["name"]):
        text(x + width / 2, y + 16, run["name"])
wakes = {event["id"]: event for event in of("s")}
for woken in of("f"):
    (x0, y0), (x1, y1) = place(wakes[woken["id"]]), place(woken)
    if y0 == y1:
        path = f"M{x0:.1f} {y0}C{x0 - 8:.1f} {y0 - 16} {x1 + 8:.1f} {y1 - 16} {x1:.1f} {y1}"
    else:
        path = f"M{x0:.1f} {y0 + BAR * (y0 < y1)}L{x1:.1f} {y1 + BAR * (y0 > y1)}"
    print(f'<path d="{path}" fill="none" stroke="#222" stroke-width=".8" marker-end="url(#tip)"/>')
for mark in of("i"):
    if mark["name"] in MARKS:
        (x, y), (sign, colour) = place(mark), MARKS[mark["name"]]
        text(x, y + BAR + 10 * (1 + list(MARKS).index(mark["name"])), sign, colour=colour)
for index, (name, (sign, colour)) in enumerate(MARKS.items()):
    text(LEFT + 80 * index, bottom - 8, f"{sign} {name}", "start", colour)
text(LEFT + 180, bottom - 8, "→ wakes", "start")
print("</svg>")
