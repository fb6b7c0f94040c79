#include <nanobind/stl/string_view.h>

#include <frit/llm.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

using llm::Sampling;

void bind_tokenizer(nb::module_& module) {
  using llm::Tokenizer;
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def(nb::init<const std::string&>(), Unlocked())
      .def(
          "encode",
          [](const Tokenizer& self, std::string_view text, bool add_special, bool parse_special,
             const std::vector<std::pair<std::size_t, std::size_t>>& plain) {
            return self.encode(text, {add_special, parse_special, plain});
          },
          Unlocked())
      .def("decode", [](const Tokenizer& self, const llm::Tokens& tokens,
                        bool keep_special) { return self.decode(tokens, keep_special); })
      .def("size", &Tokenizer::size)
      .def("spelling", &Tokenizer::spelling)
      .def("special_tokens", &Tokenizer::special_tokens)
      .def("bos", &Tokenizer::bos)
      .def("eos", &Tokenizer::eos)
      .def("stop_tokens", &Tokenizer::stop_tokens)
      .def("chat_template", &Tokenizer::chat_template);
}

void bind_sequences(nb::module_& module) {
  nb::class_<Sampling>(module, "Sampling")
      .def(nb::init<>())
      .def_rw("tokens", &Sampling::tokens, nb::arg().none())
      .def_rw("repetition_penalty", &Sampling::repetition_penalty)
      .def_rw("presence_penalty", &Sampling::presence_penalty)
      .def_rw("frequency_penalty", &Sampling::frequency_penalty)
      .def_rw("temperature", &Sampling::temperature)
      .def_rw("top_k", &Sampling::top_k)
      .def_rw("top_p", &Sampling::top_p)
      .def_rw("min_p", &Sampling::min_p)
      .def_rw("seed", &Sampling::seed, nb::arg().none())
      .def_rw("stop", &Sampling::stop)
      .def_rw("ignore_end", &Sampling::ignore_end);
  nb::class_<llm::Completion>(module, "Completion")
      .def_ro("text", &llm::Completion::text)
      .def_ro("tokens", &llm::Completion::tokens)
      .def_prop_ro("finish",
                   [](const llm::Completion& self) { return static_cast<int>(self.finish); });
  nb::class_<llm::Sequence>(module, "TokenSequence")
      .def("take", &llm::Sequence::take)
      .def("next", &llm::Sequence::next, Unlocked())
      .def("cancel", &llm::Sequence::cancel)
      .def("reused_tokens", &llm::Sequence::reused_tokens);
}

}  // namespace

void bind_language_models(nb::module_& module) {
  bind_tokenizer(module);
  bind_sequences(module);
  nb::class_<llm::Model>(module, "LanguageModel")
      .def(
          "__init__",
          [](llm::Model* self, const std::string& path, const Device& device,
             std::optional<DType> precision, std::int64_t context, std::int64_t cache_tokens,
             int sequences, bool mapped, bool text, bool split) {
            new (self) llm::Model(
                path, {device, precision, context, cache_tokens, sequences, mapped, text, split});
          },
          Unlocked())
      .def("start", &llm::Model::start, Unlocked())
      .def("step", &llm::Model::step, Unlocked())
      .def("logits", &llm::Model::logits, Unlocked())
      .def("tokenizer", &llm::Model::tokenizer, nb::rv_policy::copy)
      .def("info",
           [](const llm::Model& self) {
             const llm::Info& info = self.info();
             return nb::make_tuple(info.architecture, info.layers, info.vocabulary, info.context,
                                   info.parameters, info.precision, info.bytes_per_token,
                                   info.cache_bytes_per_token, info.weight_bytes);
           })
      .def("usage", [](const llm::Model& self) {
        const llm::Usage usage = self.usage();
        return nb::make_tuple(usage.sequences, usage.cache_tokens, usage.cache_capacity);
      });
}

}  // namespace frit::python
