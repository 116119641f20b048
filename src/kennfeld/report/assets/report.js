// Figures are drawn as they come into view, so that a long report opens at once.
const figures = document.querySelectorAll(".figure");

function draw(element) {
  const source = element.querySelector("script");
  if (!source) return;
  const { data, layout } = JSON.parse(source.textContent);
  source.remove();
  Plotly.newPlot(element, data, layout, { responsive: true, displaylogo: false, showSendToCloud: false });
}

const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "300px" },
);
figures.forEach((element) => observer.observe(element));
addEventListener("beforeprint", () => figures.forEach((element) => element.offsetParent && draw(element)));

for (const group of document.querySelectorAll(".tabs")) {
  const [list, ...panels] = group.children;
  const tabs = [...list.children];
  list.addEventListener("click", ({ target }) => {
    if (!tabs.includes(target)) return;
    tabs.forEach((tab, position) => {
      tab.setAttribute("aria-selected", tab === target);
      panels[position].hidden = tab !== target;
    });
  });
}
