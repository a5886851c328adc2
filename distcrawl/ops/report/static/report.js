for (const chart of charts) chart.show(JSON.parse(document.querySelector("main").dataset.history));
