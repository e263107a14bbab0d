export { Timeline as default } from "../../timeline/Timeline";
