import fc from "fast-check";
import { expect, test } from "vitest";
import { parseHash, writeHash } from "./hash";

test("any state survives the address", () => {
  const key = fc.string({ minLength: 1 }).filter((text) => text !== "v");
  const states = fc.dictionary(key, fc.string({ unit: "grapheme" }));
  const survives = (state: Record<string, string>) => {
    const { hash } = new URL(`http://127.0.0.1/${writeHash("", state)}`);
    expect(Object.entries(parseHash(hash).state)).toEqual(Object.entries(state));
  };
  fc.assert(fc.property(states, survives), { seed: 1 });
});

test("the current tab and other plugins' keys are kept", () => {
  expect(writeHash("#scalars&run=x&p.tpu_profile.op=old", { view: "ops" })).toBe(
    "#scalars&run=x&p.tpu_profile.v=1&p.tpu_profile.view=ops",
  );
  expect(writeHash("", {})).toBe("#tpu_profile&p.tpu_profile.v=1");
  expect(parseHash("#scalars&run=x").state).toEqual({});
});

test("a link from a later release is recognised", () => {
  expect(parseHash("#tpu_profile&p.tpu_profile.v=2").tooNew).toBe(true);
  expect(parseHash(writeHash("", {})).tooNew).toBe(false);
});

test("a link that was cut inside an escape still opens", () => {
  expect(parseHash("#x&p.tpu_profile.run=a&p.tpu_profile.op=b%2").state).toEqual({
    run: "a",
    op: "b%2",
  });
});
