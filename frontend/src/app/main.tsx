import { render } from "preact";
import "../styles/tokens.css";
import "../styles/base.css";
import "../styles/controls.css";
import "../styles/layout.css";
import "../styles/data.css";
import "../styles/shell.css";
import { ErrorBoundary } from "../widgets";
import { App } from "./App";
import { followTensorBoard } from "./frame";
import { followAddress, param } from "./state";
import { viewLoader } from "./views";

/** Fetches code while the worker starts and reads. What fails here is reported when needed. */
function preload(view: string): void {
  void Promise.allSettled([
    viewLoader(view)?.(),
    view === "overview" && import("../widgets/echarts"),
  ]);
}

export function start(): void {
  document.documentElement.lang = "en";
  document.title = "Profile";
  followTensorBoard();
  followAddress();
  preload(param("view") ?? "overview");
  const root = document.body.appendChild(document.createElement("div"));
  root.className = "app";
  render(
    <ErrorBoundary>
      <App />
    </ErrorBoundary>,
    root,
  );
}
