for (const chart of charts) chart.show(JSON.parse(document.querySelector("main").dataset.history));

for (const input of document.querySelectorAll(".filter")) {
  const card = input.closest(".card");
  const rows = [...card.querySelectorAll("tbody tr")].map((row) => [row, row.textContent.toLowerCase()]);
  input.hidden = false;
  input.oninput = () => {
    const wanted = input.value.trim().toLowerCase();
    for (const [row, text] of rows) row.hidden = !text.includes(wanted);
    card.querySelector(".no-match").hidden = rows.some(([row]) => !row.hidden);
  };
}

// A dot is too small for a finger, so a tap names the nearest.
document.querySelector(".network")?.addEventListener("click", ({ currentTarget, clientX, clientY }) => {
  const distance = (dot) => {
    const { x, y, width, height } = dot.getBoundingClientRect();
    return Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
  };
  const [nearest] = [...currentTarget.querySelectorAll("circle")].map((dot) => [dot, distance(dot)]).sort((a, b) => a[1] - b[1])[0];
  currentTarget.querySelector(".chosen")?.classList.remove("chosen");
  nearest.classList.add("chosen");
  document.getElementById("peer").textContent = nearest.textContent.replaceAll("\n", ", ");
});
