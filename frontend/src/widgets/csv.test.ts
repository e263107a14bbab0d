import { expect, test } from "vitest";
import { toCsv } from "./csv";

test("text cannot become a formula, and numbers stay numbers", () => {
  expect(toCsv([["=1+1", "@a", "-x", -1, null]])).toBe("'=1+1,'@a,'-x,-1,\r\n");
});

test("text cannot leave its cell", () => {
  expect(toCsv([['a,"b"', "c\nd", [1, 2]]])).toBe('"a,""b""","c\nd","[1,2]"\r\n');
});
