import { expect, test } from "vitest";
import { type Column, rowMatcher, sortRows } from "./columns";

const rows = [
  { name: "fusion.10", ps: null },
  { name: "fusion.9", ps: 5 },
  { name: "Copy", ps: 70 },
];
const columns: Column<(typeof rows)[number]>[] = [
  { key: "name", title: "Name" },
  { key: "ps", title: "Time", format: "time" },
];
const order = (key: string, descending: boolean) =>
  sortRows(rows, columns, { key, descending }).map(({ name }) => name);

test("unknown values sort last in both directions", () => {
  expect(order("ps", true)).toEqual(["Copy", "fusion.9", "fusion.10"]);
  expect(order("ps", false)).toEqual(["fusion.9", "Copy", "fusion.10"]);
});

test("numbers inside names sort by value", () => {
  expect(order("name", false)).toEqual(["Copy", "fusion.9", "fusion.10"]);
});

test("a filter needs every word, in text columns only", () => {
  expect(rows.filter(rowMatcher(columns, "9 FUS"))).toEqual([rows[1]]);
  expect(rows.filter(rowMatcher(columns, "70"))).toEqual([]);
});
