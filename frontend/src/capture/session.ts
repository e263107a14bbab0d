/** The capture that this page follows. It runs on the server, so a reload only has to find it. */
import { signal } from "@preact/signals";
import { ApiError, getJson, messageOf, postJson, urlOf } from "../api";
import { openRun } from "../app/runs";
import { captureParams, DEFAULTS, type Form, parseForms, withRecent } from "./form";
import { isOver, type Status } from "./types";

const POLL_MS = 200;
const RETRY_MS = 2000;
const RECENT_KEY = "tpu_profile.capture.recent";
const RUNNING_KEY = "tpu_profile.capture.running";

// A frame inside another site, as in Colab, may be refused storage.
function recall(storage: () => Storage, key: string): string | null {
  try {
    return storage().getItem(key);
  } catch {
    return null;
  }
}

function remember(storage: () => Storage, key: string, text: string): void {
  try {
    storage().setItem(key, text);
  } catch {}
}

export const recent = signal(parseForms(recall(() => localStorage, RECENT_KEY)));
export const form = signal<Form>({ ...(recent.peek()[0] ?? DEFAULTS), logdir: "" });
export const isOpen = signal(false);
export const isStarting = signal(false);
export const status = signal<Status | null>(null);
export const error = signal<string | null>(null);

export function edit(changes: Partial<Form>): void {
  form.value = { ...form.value, ...changes };
  error.value = null;
}

export async function start(): Promise<void> {
  if (isStarting.value) return;
  isStarting.value = true;
  error.value = null;
  try {
    const started = await postJson<Status>(urlOf("api/capture/start", captureParams(form.value)));
    recent.value = withRecent(recent.value, form.value);
    remember(() => localStorage, RECENT_KEY, JSON.stringify(recent.value));
    remember(() => sessionStorage, RUNNING_KEY, started.id);
    status.value = { ...started, stage: "checking" };
    void follow(started.id);
  } catch (failure) {
    status.value = null;
    error.value = messageOf(failure);
  } finally {
    isStarting.value = false;
  }
}

export async function end(how: "stop" | "cancel"): Promise<void> {
  try {
    await postJson(urlOf(`api/capture/${how}`, { id: status.value?.id }));
  } catch (failure) {
    error.value = messageOf(failure);
  }
}

let resumed = false;

export function resume(): void {
  const id = resumed ? null : recall(() => sessionStorage, RUNNING_KEY);
  resumed = true;
  if (!id) return;
  isOpen.value = true;
  void follow(id);
}

async function follow(id: string): Promise<void> {
  let now: Status;
  try {
    now = await getJson<Status>(urlOf("api/capture/status", { id }));
  } catch (failure) {
    error.value = messageOf(failure);
    if (failure instanceof ApiError && failure.status === 404) return finish(null);
    return void setTimeout(follow, RETRY_MS, id);
  }
  error.value = null;
  if (isOver(now)) return finish(now);
  status.value = now;
  setTimeout(follow, POLL_MS, id);
}

/** A capture that went well, or was cancelled, needs no more words. */
function finish(outcome: Status | null): void {
  remember(() => sessionStorage, RUNNING_KEY, "");
  if (outcome?.run) openRun(outcome.run);
  const flawless = Boolean(outcome?.run && !outcome.problems.length && !outcome.doubts.length);
  const cancelled = outcome?.problems[0]?.code === "cancelled";
  status.value = flawless || cancelled ? null : outcome;
  if (!cancelled) isOpen.value = !flawless;
}
