#pragma once

#include <string_view>

namespace regraft::report {

inline constexpr std::string_view kPageStyles = R"css(
:root { color-scheme: light dark; --page: #f4f5f7; --paper: #fff; --ink: #1c2128; --faint: #59626e; --rule: #dde1e6;
  --before: #aab2bd; --after: #3b76d1; --good: #1a7f45; --bad: #b8431f; }
@media (prefers-color-scheme: dark) {
  :root { --page: #101318; --paper: #191d24; --ink: #e6e9ee; --faint: #9ea7b3; --rule: #2e343e;
    --before: #59626e; --after: #6aa1f2; --good: #5bd08a; --bad: #f29270; }
}
* { box-sizing: border-box; }
body { max-width: 82rem; margin: 0 auto; padding: 1.5rem clamp(.5rem, 2.5vw, 2rem); background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0 0 1rem; font-size: clamp(1.05rem, 4vw, 1.45rem); }
h2 { margin: 0 0 .6rem; font-size: 1.1rem; }
h3 { margin: 1.2rem 0 .4rem; font-size: .95rem; }
p { margin: .4rem 0; }
a { color: var(--after); }
small, .faint, dt, figcaption, summary { color: var(--faint); }
small { display: block; font-size: .78rem; font-weight: 400; }
summary { padding: .3rem 0; cursor: pointer; }
section, .cards > div, .warning { min-width: 0; padding: .9rem clamp(.6rem, 2vw, 1.1rem); background: var(--paper);
  border: 1px solid var(--rule); border-radius: 10px; }
.warning { margin-bottom: .75rem; border-color: var(--bad); }
.cards, .panels, .pair { display: flex; flex-wrap: wrap; gap: .75rem; margin: 0 0 .75rem; }
.cards > div { flex: 1 1 auto; min-width: 9rem; }
.cards dd { margin: 0; font-size: 1.25rem; font-weight: 600; }
.cards dd.long { font-size: 1.05rem; }
.panels > section { flex: 1 1 28rem; }
.good { color: var(--good); }
.bad { color: var(--bad); }
table { width: 100%; border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; }
th { font-weight: 500; text-align: left; }
.chart { table-layout: fixed; }
.chart th { width: 36%; padding: .2rem .6rem .2rem 0; line-height: 1.25; }
.chart td { padding: .2rem 0; }
.bar { display: flex; align-items: center; gap: .4rem; font-size: .75rem; line-height: 1.2; }
.bar svg { flex: none; height: .65rem; }
.bar.before { fill: var(--before); color: var(--faint); }
.bar.after { fill: var(--after); }
.key { float: right; font-size: .8rem; font-weight: 400; color: var(--faint); }
.key i { margin: 0 .25rem 0 .6rem; font-style: normal; color: var(--before); }
.key i + i { color: var(--after); }
.sizes > span { display: block; }
.sizes > label { margin-right: .6rem; }
.sizes > div { display: none; margin-top: .4rem; }
.sizes > input:nth-of-type(1):checked ~ div:nth-of-type(1), .sizes > input:nth-of-type(2):checked ~ div:nth-of-type(2),
.sizes > input:nth-of-type(3):checked ~ div:nth-of-type(3) { display: block; }
.list th, .list td { padding: .3rem .5rem .3rem 0; border-bottom: 1px solid var(--rule); vertical-align: top; }
.list td, .list thead { overflow-wrap: normal; }
.list th { min-width: 4.5rem; }
.list thead { color: var(--faint); }
article { margin-top: 1.5rem; }
.fate { padding: .1rem .55rem; border: 1px solid var(--after); border-radius: 1rem; color: var(--after);
  font-size: .8rem; white-space: nowrap; }
.rules { display: flex; flex-wrap: wrap; gap: .25rem; margin: .5rem 0; padding: 0; list-style: none; font-size: .78rem; }
.rules li { padding: .05rem .45rem; border-radius: 4px; background: var(--page); }
figure { flex: 1 1 min-content; min-width: min(20rem, 100%); margin: 0; padding: .5rem; border: 1px solid var(--rule); border-radius: 8px; }
figcaption { font-size: .85rem; }
figcaption b { color: var(--ink); }
.scroll { margin-top: .4rem; overflow-x: auto; scrollbar-color: var(--before) var(--page); }
.zoom { display: none; float: right; }
@media (max-width: 40rem) {
  .zoom { display: block; }
  figure:not(:has(:checked)) .drawing { min-width: 0 !important; }
  .chart th { width: 45%; }
}
@media print { .drawing { min-width: 0 !important; } }
)css";

}  // namespace regraft::report
