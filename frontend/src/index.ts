/** TensorBoard calls this once. The app is a chunk of its own, so a failure to load it is shown. */
export async function render(): Promise<void> {
  try {
    (await import("./app/main")).start();
  } catch (error) {
    const message = document.createElement("p");
    message.setAttribute("role", "alert");
    message.style.cssText = "padding:24px;font:14px sans-serif;background:#fff;color:#b3261e";
    message.textContent = `The Profile tab could not start: ${error}. Refresh the page to try again.`;
    document.body.replaceChildren(message);
  }
}
