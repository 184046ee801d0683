// regraft.run and regraft.stats.
#include "convert.h"
#include "plugins.h"
#include "regraft/apps/driver/plugins.h"
#include "regraft/apps/driver/stats/print.h"
#include "regraft/core/interface.h"
#include "running.h"

namespace regraft::python {
namespace {

class InterruptibleRun : public Observer {
 public:
  void ran(const Node& /*node*/, std::span<const Data> /*inputs*/, std::span<const Data> /*outputs*/) override {
    signals_.check_now_and_then();
  }

 private:
  SignalWatch signals_;
};

Settings to_settings(nb::handle texts) {
  Settings settings;
  for (std::string& text : to_strings(texts)) settings.push_back({.text = std::move(text)});
  return settings;
}

// What _running.Request holds.
struct RunRequest {
  explicit RunRequest(nb::handle request)
      : feed{.sources = to_strings(request.attr("sources")),
             .input_shapes = to_settings(request.attr("input_shapes")),
             .dims = to_settings(request.attr("dims")),
             .seed = nb::cast<uint64_t>(request.attr("seed"))},
        options{.order = nb::cast<bool>(request.attr("lazy")) ? Order::Lazy : Order::Eager,
                .threads = nb::cast<size_t>(request.attr("threads")),
                .seed = feed.seed,
                .observer = &watch},
        plugins(to_plugins(request.attr("plugins"))),
        plugin_files(to_strings(request.attr("plugin_files"))) {
    for (const auto [name, value] : nb::cast<nb::dict>(request.attr("values")))
      feed.values[to_text(name)] = to_data(value);
  }

  // Gives `work` the model, as it is to be run, or else only counted.
  template <class Work>
  auto on(const ModelHandle& handle, bool runs, const Work& work) {
    const Reading held(handle);
    return without_gil([&] {
      if (plugins.empty() && plugin_files.empty() && runs_as_it_is(*held, feed, options.order)) return work(*held);
      const PluginScope scope(load_plugins(plugin_files, plugins));
      Model copy = with_interface(*held, interface_of(*(*held).graph));
      return work(runs ? ready_for_order(ready_to_run(std::move(copy), feed), options.order)
                       : ready_to_count(std::move(copy), feed));
    });
  }

  InterruptibleRun watch;
  FeedOptions feed;
  RunOptions options;
  Plugins plugins;
  Strings plugin_files;
};

nb::dict evaluate_model(const ModelHandle& model, nb::handle given) {
  RunRequest request(given);
  const std::vector<NamedData> outputs = request.on(model, true, [&](const Model& ready) {
    const Graph& graph = *ready.graph;
    return run_graph(graph, arguments_for(graph, read_feed(graph, request.feed)), request.options);
  });
  nb::dict converted;
  for (const NamedData& output : outputs) converted[to_python(output.name)] = data_to_python(output.data);
  return converted;
}

TitledStats stats_of_model(const ModelHandle& model, nb::handle given, bool runs) {
  RunRequest request(given);
  runs |= request.feed.gives_values();
  return {model.scope->source, request.on(model, runs, [&](const Model& ready) {
            const Graph& graph = *ready.graph;
            if (!runs) return count_stats(ready);
            return measure_stats(graph, arguments_for(graph, read_feed(graph, request.feed)), request.options);
          })};
}

}  // namespace

void bind_evaluating(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<TitledStats>(module, "Counts")
      .def("json", [](const TitledStats& self, bool by_node) { return to_python(stats_json({&self, 1}, by_node)); })
      .def(
          "table",
          [](const TitledStats& self, const TitledStats* other, bool by_node) {
            return to_python(other ? stats_table(std::vector{self, *other}, by_node)
                                   : stats_table({&self, 1}, by_node));
          },
          "other"_a.none(), "by_node"_a);
  module.def("evaluate", evaluate_model);
  module.def("stats", stats_of_model);
}

}  // namespace regraft::python
