"""Run by gdb: holds the names in listing.json against the running program, and writes verdict.json.

At each instruction with a named operand, the address that its text gives must be the address that gdb works
out for the path, and a value that is said to be stored must be the one in the register. x86-64 only.
"""

import collections
import json
import re

import gdb

VISITS = 3
MASK = (1 << 64) - 1
counts, wrong, confirmed = collections.Counter(), [], set()


def register(name):
    name = re.sub(r"^(r\d+)b$", r"\1l", name)
    return int(gdb.selected_frame().read_register(name))


def operand_address(instruction, base):
    segment, inside = re.search(r"(fs:)?\[([^\]]*)\]", instruction["text"]).groups()
    end = base + int(instruction["address"], 16) + len(instruction["bytes"].split())
    total = register("fs_base") if segment else 0
    for sign, term, scale in re.findall(r"([+-]?)(\w+)(?:\*(\d))?", inside):
        value = int(term, 0) if term[0].isdigit() else end if term == "rip" else register(term)
        total += (-value if sign == "-" else value) * int(scale or 1)
    return total & MASK


def evaluate(expression, read):
    """What an expression gives in the innermost function, inlined or not, that knows its variables."""
    frame = gdb.newest_frame()
    try:
        while True:
            frame.select()
            try:
                return read(gdb.parse_and_eval(expression))
            except (gdb.error, TypeError):
                if frame.type() != gdb.INLINE_FRAME:
                    return None
                frame = frame.older()
    finally:
        gdb.newest_frame().select()


def place(value):
    if value.type.strip_typedefs().code == gdb.TYPE_CODE_REF:
        value = value.referenced_value()
    return int(value.address), value.type.sizeof


def is_at(path, address, size):
    """Whether an access is at a path, or None if gdb cannot tell. An unknown index may be any whole number."""
    path = re.sub(r"\.\([A-Z]\w*\)", "", path)
    found = evaluate(path.replace("[?]", "[0]"), place)
    if found is None or path.count("[?]") > 1:
        return None
    distance = (address - found[0] + (1 << 63) & MASK) - (1 << 63)
    if "[?]" not in path:
        return distance == 0
    stride = evaluate(path[: path.index("[?]")] + "[0]", lambda value: value.type.sizeof)
    return distance % stride == 0 if stride else None


def is_stored(expression, instruction, size):
    source = re.fullmatch(r"mov .*\], (\w+)", instruction["text"])
    if not source or re.search(r'[…"?]|^[-\d]', expression):
        return None
    actual = int(source[1], 0) if source[1][0].isdigit() else register(source[1])
    said = evaluate(expression, lambda value: None if value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT else int(value))
    return None if said is None else (said - actual) % (1 << 8 * size) == 0


def check(function, instruction, memory, base):
    address = operand_address(instruction, base)
    if memory.get("one_of"):
        verdicts = [is_at(path, address, memory["size"]) for path in memory["one_of"] if memory["path"]]
        verdict = True if True in verdicts else None
    elif memory.get("bits"):
        verdict = evaluate(memory["path"], lambda value: -8 < int(value.address) - address + 0 < 8 or None)
    else:
        verdict = is_at(memory["path"], address - memory.get("offset", 0), memory["size"])
    value = memory.get("value") and is_stored(memory["value"], instruction, memory["size"])
    counts[{True: "right", False: "wrong", None: "untold"}[verdict]] += 1
    counts["values"] += value is True
    if verdict:
        confirmed.add(memory["path"])
    if verdict is False or value is False:
        said = memory["path"] if verdict is False else f"= {memory['value']}"
        wrong.append(f"{function} {instruction['address']} {instruction['text']}: {said}")


def main():
    with open("listing.json", encoding="utf-8") as file:
        functions = json.load(file)["functions"]
    gdb.execute("set breakpoint always-inserted on")
    gdb.execute("starti", to_string=True)
    base = int(re.search(r"0x\w+", gdb.execute("info proc mappings", to_string=True))[0], 16)
    if int(functions[0]["address"], 16) >= base:
        base = 0
    stops = {}
    for function in functions:
        for instruction in function["instructions"]:
            is_simple = instruction["text"].count("[") == 1 and not re.match(r"rep|push|pop|call", instruction["text"])
            named = [memory for memory in instruction["memory"] if memory["path"]]
            if is_simple and len(named) == 1:
                address = base + int(instruction["address"], 16)
                stops[address] = (gdb.Breakpoint(f"*{address}", internal=True), function["name"], instruction, named[0])
    while True:
        gdb.execute("continue", to_string=True)
        if not gdb.selected_inferior().pid:
            break
        stop, function, instruction, memory = stops[register("rip")]
        check(function, instruction, memory, base)
        if stop.hit_count >= VISITS:
            stop.delete()
    with open("verdict.json", "w", encoding="utf-8") as file:
        json.dump({**counts, "wrong": sorted(set(wrong)), "confirmed": sorted(confirmed)}, file, indent=1)


main()
