// Chart.js is a plain script here, and its package has no types.
declare const Chart: any;
