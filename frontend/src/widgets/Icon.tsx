const PATHS = {
  check: "M3 8.5l3.2 3.2L13 4.8",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  down: "M4 6l4 4 4-4",
  download: "M8 2.5v8M4.5 7.5L8 11l3.5-3.5M3 13.5h10",
  help: "M8 14.5a6.5 6.5 0 100-13 6.5 6.5 0 000 13zM6.2 6.3a1.85 1.85 0 113 1.4C8.5 8.2 8 8.5 8 9.2M8 11.4v.1",
  info: "M8 14.5a6.5 6.5 0 100-13 6.5 6.5 0 000 13zM8 7.5V11M8 5v.1",
  left: "M10 4L6 8l4 4",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  minus: "M3 8h10",
  pin: "M6 2.5h4v4l2 3H4l2-3zM8 9.5V14",
  play: "M5 3l8 5-8 5z",
  plus: "M3 8h10M8 3v10",
  record:
    "M8 14a6 6 0 100-12 6 6 0 000 12zM8 9a1 1 0 100-2 1 1 0 000 2zM8 10a2 2 0 100-4 2 2 0 000 4z",
  right: "M6 4l4 4-4 4",
  search: "M7 11.5a4.5 4.5 0 100-9 4.5 4.5 0 000 9zM10.5 10.5L14 14",
  up: "M4 10l4-4 4 4",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
