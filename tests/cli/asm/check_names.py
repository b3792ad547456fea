"""Run by gdb: holds the names in listing.json against the running program, and writes verdict.json.

At each instruction with a named operand, the address that its text gives must be the address that gdb works
out for the path, and a value that is said to be stored must be the one in the register. x86-64 only.
"""

import collections
import contextlib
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


def frames():
    """The functions that the next instruction is in, inlined or not: the user's before a library's, inner first."""
    found = [gdb.newest_frame()]
    while found[-1].type() == gdb.INLINE_FRAME:
        found.append(found[-1].older())
    is_library = lambda frame: frame.function().symtab.fullname().startswith(("/usr/", "/rustc/"))
    return sorted((frame for frame in found if frame.function()), key=is_library)


def evaluate(expression, read):
    """What an expression gives in the first function that has its first variable, or else as a static."""
    first = re.search(r"[A-Za-z_]\w*|$", expression)[0]
    symbols = [(frame, gdb.lookup_symbol(first, frame.block())[0]) for frame in frames()]
    owners = [frame for frame, symbol in symbols if symbol and symbol.addr_class != gdb.SYMBOL_LOC_STATIC]
    try:
        for frame in owners or frames():
            frame.select()
            with contextlib.suppress(gdb.error, TypeError):
                return read(gdb.parse_and_eval(expression))
            if first in ("this", "self"):
                break
        return None
    finally:
        gdb.newest_frame().select()


def with_numbers(expression):
    """An expression with each index worked out, since its variables may be another function's."""
    return re.sub(r"\[([^][?]*)\]", lambda index: f"[{evaluate(index[1], int)}]", expression)


def is_at(path, address):
    """Whether a path leads to an address, or None if gdb cannot tell. An unknown index may be any whole number."""
    path = with_numbers(re.sub(r"\.\([A-Z]\w*\)(?=\.)", "", path))
    found = evaluate(path.replace("[?]", "[0]"), lambda value: int(referent(value).address))
    if found is None or path.count("[?]") > 1:
        return None
    if "[?]" not in path:
        return address & MASK == found
    stride = evaluate(path[: path.index("[?]")] + "[0]", lambda value: value.type.sizeof)
    return (address - found) % stride == 0 if stride else None


def referent(value):
    is_reference = value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    return value.referenced_value() if is_reference else value


def is_stored(expression, instruction, size):
    source = re.fullmatch(r"mov .*\], (\w+)", instruction["text"])
    if not source or re.search(r'[…"?]|^[-\d]', expression):
        return None
    actual = int(source[1], 0) if source[1][0].isdigit() else register(source[1])
    said = evaluate(with_numbers(expression), lambda value: None if value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT else int(value))
    return None if said is None else (said - actual) % (1 << 8 * size) == 0


def check(function, instruction, memory, base):
    address = operand_address(instruction, base)
    if memory.get("reference"):
        held = int.from_bytes(gdb.selected_inferior().read_memory(address, 8), "little")
        verdict = is_at(memory["path"], held) if memory["access"] == "read" else None
    elif memory.get("bitfield"):
        holder = re.sub(r"(\.|->)\w+$", lambda step: "[0]" if step[1] == "->" else "", memory["path"])
        verdict = evaluate(holder, lambda value: 0 <= address - int(value.address) < value.type.sizeof)
    else:
        verdict = is_at(memory["path"], address - memory.get("offset", 0))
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
            # A library's inlined functions reuse their reserved names, so gdb may take another's.
            named = [memory for memory in instruction["memory"] if memory["path"] and "__" not in memory["path"][:3]]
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
