// The pages work without this. It adds copy buttons, live logs, and the refresh of parts marked data-live.

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.dataset.copy || target.previousElementSibling.textContent;
  if (!navigator.clipboard) return void prompt("Copy this:", text); // plain HTTP beyond loopback
  await navigator.clipboard.writeText(text);
  target.classList.add("done");
  setTimeout(() => target.classList.remove("done"), 1500);
});

async function follow(details, signal) {
  const log = details.querySelector("pre");
  while (!signal.aborted) {
    try {
      const response = await fetch(`${location.origin}${details.dataset.log}?follow=true`, { signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      log.textContent = "";
      for (let part; !(part = await reader.read()).done; ) {
        const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
        log.append(part.value);
        if (atEnd) log.scrollTop = log.scrollHeight;
      }
      return;
    } catch {
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}

for (const details of document.querySelectorAll("[data-log]")) {
  let reading;
  const toggle = () => {
    reading?.abort();
    if (details.open) follow(details, (reading = new AbortController()).signal);
  };
  details.addEventListener("toggle", toggle);
  toggle();
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (!parts.length) return;
  try {
    const response = await fetch(location.origin + location.pathname + location.search);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of parts) {
      const next = fresh.getElementById(part.id);
      if (next && !next.isEqualNode(part)) part.replaceWith(next);
    }
  } catch {
    // The server may be restarting.
  }
  setTimeout(refresh, 1500);
}
setTimeout(refresh, 1500);
