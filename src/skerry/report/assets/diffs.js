// Diffs, with the changed words of each line marked.

const LINE_STYLES = { "+": "span.added", "-": "span.removed", "@": "span.hunk", "…": "span.hunk" };
const WORD = /[\p{L}\p{N}_]+(?:\.\d+)?|[^\S\n]+|[^]/gu;
const MAX_WORD_PAIRS = 1_000_000;
const MIN_SHARED = 0.3;

function diffView(text) {
  // A run of removed lines is compared with the run of added lines after it.
  const pieces = text.match(/(?:-[^\n]*\n)+(?:…[^\n]*\n)?(?:\+[^\n]*(?:\n|$))*|[^\n]*\n|[^\n]+/g) ?? [];
  return el("pre", pieces.map((piece) => linesOf(piece.replace(/\n$/, "").split("\n"))));
}

function linesOf(lines) {
  const isReplacement = lines[0][0] === "-" && lines.at(-1)[0] === "+";
  if (!isReplacement) return lines.map((line) => el(LINE_STYLES[line[0]] ?? "span", line));
  const namesFiles = lines.length === 2 && lines[0].startsWith("--- ") && lines[1].startsWith("+++ ");
  if (namesFiles) return lines.map((line) => el("span.hunk", line));
  const textOf = (sign) => lines.filter((line) => line[0] === sign).map((line) => line.slice(1)).join("\n");
  const [before, after] = ["-", "+"].map((sign) => textOf(sign).match(WORD) ?? []);
  const [removed, added] = changedWords(before, after);
  return [
    markedLines("-", before, removed),
    lines.filter((line) => line[0] === "…").map((line) => el("span.hunk", line)),
    markedLines("+", after, added),
  ];
}

function markedLines(sign, words, isChanged) {
  const lines = [[]];
  words.forEach((text, at) => {
    const pieces = lines.at(-1);
    if (text === "\n") lines.push([]);
    else if (pieces.at(-1)?.isChanged === isChanged[at]) pieces.at(-1).text += text;
    else pieces.push({ text, isChanged: isChanged[at] });
  });
  const shown = (piece) => (piece.isChanged ? el("mark", piece.text) : piece.text);
  return lines.map((pieces) => el(LINE_STYLES[sign], sign, pieces.map(shown)));
}

// Tells for each word of both sides whether it changed. Where nearly all did, marks would say nothing.
function changedWords(before, after) {
  const sides = [before, after].map((words) => words.map(() => true));
  let shared = 0;
  for (const [one, other] of sharedPlaces(before, after)) {
    sides[0][one] = sides[1][other] = false;
    shared += before[one].trim().length;
  }
  const shorter = Math.min(...[before, after].map((words) => sum(words.map((word) => word.trim().length))));
  return shared >= MIN_SHARED * shorter ? sides : sides.map((side) => side.fill(false));
}

// Yields the places, on both sides, of the words of a longest common subsequence.
function* sharedPlaces(before, after) {
  let [start, rows, columns] = [0, before.length, after.length];
  for (; start < Math.min(rows, columns) && before[start] === after[start]; start++) yield [start, start];
  while (start < Math.min(rows, columns) && before[rows - 1] === after[columns - 1]) yield [--rows, --columns];
  [rows, columns] = [rows - start, columns - start];
  if (rows * columns > MAX_WORD_PAIRS) return;
  const isSame = (row, column) => before[start + row] === after[start + column];
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  for (let row = rows - 1; row >= 0; row--) {
    for (let column = columns - 1; column >= 0; column--) {
      longest[row][column] = isSame(row, column)
        ? longest[row + 1][column + 1] + 1
        : Math.max(longest[row + 1][column], longest[row][column + 1]);
    }
  }
  for (let row = 0, column = 0; row < rows && column < columns;) {
    if (isSame(row, column)) yield [start + row++, start + column++];
    else if (longest[row + 1][column] >= longest[row][column + 1]) row++;
    else column++;
  }
}
