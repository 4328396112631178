// The parts of a process's memory, and its allocator's arenas.

const FIRST_ARENAS = 6;

/** @param {ScannedProcess} process */
function memorySection({ memory, other, release_call: call }) {
  /** @type {{name: string, bytes: number, colour?: string, isInner?: boolean}[]} */
  const parts = [
    { name: "resident", bytes: memory.resident },
    { name: "live blocks", bytes: memory.live, colour: "live" },
    { name: "free but not returned", bytes: memory.free, colour: "free" },
    ...(call ? [{ name: `${call} would return`, bytes: memory.returnable, isInner: true }] : []),
    { name: "other", bytes: memory.other, colour: "other" },
    ...other.map((part) => ({ ...part, isInner: true })),
  ];
  const bar = element("div", "memory-bar");
  for (const { name, bytes, colour } of parts.filter((part) => part.colour)) {
    const piece = element("span", `part-${colour}`);
    piece.style.flexGrow = String(bytes);
    piece.title = `${name}: ${exactText(bytes)} B`;
    bar.append(piece);
  }
  const rows = scanTable(["Part", "Bytes"], parts, ({ name, bytes, colour, isInner }) => ({
    name: element("div", isInner ? "inner hint" : "", colour ? element("span", `swatch part-${colour}`) : "", name),
    cells: [exactCell(bytes, " B")],
  }));
  return section("Memory", bar, rows, element("p", "hint", "Unlike the other tables, this leaves out pages that were never written."));
}

/**
 * The arenas, the one with the most free memory first. One alone would only repeat the table of memory.
 * @param {ScannedProcess} process
 */
function arenaSections({ pools }) {
  const sorted = pools.filter(({ reserved }) => reserved > 0).sort((one, other) => other.free.bytes - one.free.bytes);
  if (sorted.length < 2) return [];
  /** @param {Pool} pool */
  const partsOf = ({ name, threads, used, free, reserved }) => {
    const users = threads ? `, used by thread${threads.length > 1 ? "s" : ""} ${threads.join(", ")}` : "";
    return { name: name + users, cells: [free.bytes, used.bytes, reserved].map((bytes) => exactCell(bytes, " B")) };
  };
  return [section("Arenas", scanTable(["Arena", "Free", "Used", "Reserved"], sorted, partsOf, FIRST_ARENAS))];
}
