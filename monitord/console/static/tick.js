// A worker's timers keep their pace in a hidden tab, where the page's own are slowed to one a minute.
setInterval(() => postMessage(null), 100);
