#include "regraft/apps/driver/junit.h"

#include <algorithm>
#include <ranges>
#include <sstream>

#include <nlohmann/json.hpp>
#include <pugixml.hpp>

namespace regraft {
namespace {

using Status = GoldenResult::Status;

// XML cannot hold control characters or broken UTF-8, even escaped.
std::string writable(std::string text) {
  using Json = nlohmann::json;
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; }, '?');
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

void add_counts(pugi::xml_node xml, std::span<const GoldenResult> results) {
  xml.append_attribute("tests") = results.size();
  xml.append_attribute("failures") = std::ranges::count(results, Status::Failed, &GoldenResult::status);
  xml.append_attribute("errors") = 0;
  xml.append_attribute("skipped") = std::ranges::count(results, Status::Skipped, &GoldenResult::status);
}

void add_case(pugi::xml_node suite, const GoldenResult& result) {
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("name") = writable(result.title.empty() ? result.place : result.title);
  test.append_attribute("classname") = writable(result.file);
  test.append_attribute("file") = writable(result.file);
  test.append_attribute("line") = result.line;
  test.append_attribute("time") = str("{:.3f}", result.seconds);
  if (result.status != Status::Failed && result.status != Status::Skipped) return;
  const std::string fault = writable(result.fault);
  pugi::xml_node outcome = test.append_child(result.status == Status::Failed ? "failure" : "skipped");
  outcome.append_attribute("message") = fault.substr(0, fault.find('\n'));
  outcome.text() = fault;
}

}  // namespace

std::string junit_report(std::span<const GoldenResult> results) {
  pugi::xml_document document;
  pugi::xml_node suites = document.append_child("testsuites");
  add_counts(suites, results);
  const auto share_a_file = [](const GoldenResult& a, const GoldenResult& b) { return a.file == b.file; };
  for (const auto of_file : std::views::chunk_by(results, share_a_file)) {
    pugi::xml_node suite = suites.append_child("testsuite");
    suite.append_attribute("name") = writable(of_file.front().file);
    add_counts(suite, of_file);
    for (const GoldenResult& result : of_file) add_case(suite, result);
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace regraft
