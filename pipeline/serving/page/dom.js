// Names and values reach the page only through these, and so only as text.
export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child));
  return made;
}

export const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
export const quiet = (text, tag = "span") => element(tag, { className: "quiet" }, text);

export function say(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

// "No" has the focus, so that a second Enter cannot agree by accident.
export function confirmed(title, paragraphs, yes, no) {
  const dialog = byId("query");
  say("query-title", title);
  say("query-yes", yes);
  say("query-no", no);
  byId("query-text").replaceChildren(...paragraphs.map((text) => element("p", {}, text)));
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
