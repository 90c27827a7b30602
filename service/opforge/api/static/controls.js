// Copy buttons, and the forms.

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Plain HTTP beyond loopback, as on a lab's own network.
  const fill = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.dataset.copy || target.previousElementSibling.textContent;
  await copy(text);
  target.toggleAttribute("data-keep", true); // a refresh leaves it alone meanwhile
  target.classList.add("done");
  setTimeout(() => {
    target.classList.remove("done");
    target.removeAttribute("data-keep");
  }, 1500);
});

// The second half of a double click may land on the next page, where Cancel is in the place of Try again.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("form button")) event.preventDefault();
});

// A form's key makes one build of a form that is sent twice. Whoever comes back to the form means another.
addEventListener("pageshow", () => {
  for (const key of document.querySelectorAll("input[name=key]")) {
    key.value = crypto.getRandomValues(new Uint32Array(4)).join("_");
  }
  fitFormToRecipe();
});

const form = document.getElementById("new");
form?.addEventListener("input", fitFormToRecipe);

function fitFormToRecipe() {
  if (!form) return;
  const { recipe, package: release } = form.elements;
  recipe.disabled = release.value.trim() !== "";
  const { classic, targets } = recipe.disabled ? {} : recipe.selectedOptions[0].dataset;
  const versions = document.getElementById("classic");
  if (versions) versions.hidden = versions.disabled = classic !== "1";
  const boxes = [...form.querySelectorAll("[name=targets]")];
  for (const box of boxes) box.disabled = targets !== undefined && !targets.split(" ").includes(box.value);
  const chosen = boxes.filter((box) => box.checked && !box.disabled).map((box) => box.value);
  document.getElementById("chosen").textContent =
    chosen.length > 4 ? `${chosen.length} targets` : chosen.join(", ") || "No target is chosen";
}
