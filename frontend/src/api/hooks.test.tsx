import { render } from "preact";
import { act } from "preact/test-utils";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { reload } from "../app/frame";
import { type Resource, useApi } from "./hooks";

let requests: { signal: AbortSignal; resolve: (r: Response) => void; reject: () => void }[];
let seen: Resource<{ n: number }>;
const root = document.createElement("div");

function Probe({ url }: { url: string }) {
  seen = useApi(url);
  return null;
}

const show = (url: string) => act(() => render(<Probe url={url} />, root));
const after = (action: () => void) =>
  act(async () => {
    action();
    await new Promise((resolve) => setTimeout(resolve, 5));
  });
const answer = (index: number, body: object) =>
  after(() => requests[index]?.resolve(Response.json(body)));

beforeEach(() => {
  requests = [];
  const pending = (_url: string, { signal }: { signal: AbortSignal }) =>
    new Promise((resolve, reject) => requests.push({ signal, resolve, reject }));
  vi.stubGlobal("fetch", pending);
});
afterEach(() => act(() => render(null, root)));

test("old data stays while new loads, and a stale answer is cancelled and ignored", async () => {
  await show("a");
  await answer(0, { n: 1 });
  await show("b");
  await show("c");
  expect(seen).toEqual({ data: { n: 1 }, loading: true });
  expect(requests.map(({ signal }) => signal.aborted)).toEqual([true, true, false]);
  await answer(2, { n: 3 });
  await answer(1, { n: 2 });
  expect(seen).toEqual({ data: { n: 3 }, loading: false });
});

test("a reload that finds the same answer keeps the same object", async () => {
  await show("a");
  await answer(0, { n: 1 });
  const before = seen.data;
  await act(reload);
  expect(seen.loading).toBe(true);
  await answer(1, { n: 1 });
  expect(seen.loading).toBe(false);
  expect(seen.data).toBe(before);
});

test("a reason, an error and silence are told apart", async () => {
  await show("a");
  await answer(0, { unavailable: "No HLO." });
  expect(seen).toEqual({ unavailable: "No HLO.", loading: false });
  await show("b");
  const headers = { "Content-Type": "text/plain" };
  await after(() => requests[1]?.resolve(new Response("a.pb is cut", { status: 500, headers })));
  expect(seen).toEqual({ error: "a.pb is cut", loading: false });
  await show("c");
  await after(() => requests[2]?.reject());
  expect(seen.error).toContain("TensorBoard did not answer");
});
