// The address holds the filters and the open call, so that a link leads to them, and Back undoes a step.

const address = { typingIn: null };
const filterFields = () => [...filters].filter((field) => field.name);
const defaultOf = (field) => field.options?.[0].value ?? "";
const nameOfCall = (call) =>
  `${calls.contig[call]}:${calls.start[call]}-${calls.end[call]}:${calls.type[call]}:${sampleOf(call)}`;

/** Adds a step to the history. Typing on in one field, or stepping from call to call, changes the last step instead. */
function recordAddress(doing = null) {
  const changed = filterFields().filter((field) => field.value !== defaultOf(field));
  const values = new URLSearchParams(changed.map((field) => [field.name, field.value]));
  if (byId("call").open) values.set("call", nameOfCall(callView.call));
  if (`${values}` === `${new URLSearchParams(location.hash.slice(1))}`) return;
  history[doing && doing === address.typingIn ? "replaceState" : "pushState"](null, "", `#${values}`);
  address.typingIn = doing;
}

function followAddress() {
  const values = new URLSearchParams(location.hash.slice(1)),
    wanted = values.get("call");
  address.typingIn = null;
  for (const field of filterFields()) {
    field.value = values.get(field.name) ?? defaultOf(field);
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  filterCalls();
  byId("sample").close();
  const call = wanted ? allCalls.findIndex((each) => nameOfCall(each) === wanted) : -1;
  fill("address-fault", wanted && call < 0 && notice("bad", `This page does not have the call of that link: ${wanted}`));
  if (call >= 0) showCall(call);
  else if (byId("call").open) {
    callView.isLeaving = true;
    byId("call").close();
  }
}

function setUpAddress() {
  addEventListener("popstate", followAddress);
  for (const anchor of document.querySelectorAll("nav a"))
    anchor.onclick = (event) => {
      event.preventDefault();
      byId(anchor.hash.slice(1)).scrollIntoView();
    };
  followAddress();
  if (location.hash.includes("=")) byId("calls").scrollIntoView();
}
