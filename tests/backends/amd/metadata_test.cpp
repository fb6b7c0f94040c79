#include "backends/amd/metadata.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using device::amd::read_metadata;

std::string packed_text(const std::string& text) {
  return static_cast<char>(0xa0 + text.size()) + text;
}

/// The MessagePack of one kernel with one argument, whose offset is given as packed.
std::string note_with_offset(const std::string& offset) {
  return "\x82" + packed_text("amdhsa.target") + packed_text("amdhsa--gfx90a:xnack-") +
         packed_text("amdhsa.kernels") + "\x91\x83" + packed_text(".name") + packed_text("fill") +
         packed_text(".max_flat_workgroup_size") + '\x40' + packed_text(".args") + "\x91\x83" +
         packed_text(".value_kind") + packed_text("by_value") + packed_text(".size") + '\x04' +
         packed_text(".offset") + offset;
}

void expect_damaged(const std::string& note) {
  EXPECT_EQ(refusal_of([&] { read_metadata(note); }), "the code object's metadata is damaged");
}

TEST(AmdMetadata, GivesTheProcessorAndTheArguments) {
  const device::amd::Metadata metadata = read_metadata(note_with_offset("\x08"));
  EXPECT_EQ(metadata.processor, "gfx90a");
  ASSERT_EQ(metadata.kernels.size(), 1);
  EXPECT_EQ(metadata.kernels[0].name, "fill");
  EXPECT_EQ(metadata.kernels[0].most_threads, 64);
  EXPECT_EQ(metadata.kernels[0].arguments.at(0).offset, 8);
  EXPECT_EQ(metadata.kernels[0].parameter_sizes(), std::vector{4});
}

TEST(AmdMetadata, RefusesWhatIsCutShortOrOfTheWrongType) {
  const std::string note = note_with_offset("\x08");
  for (std::size_t size = 0; size < note.size(); ++size) expect_damaged(note.substr(0, size));
  // A negative number, one beyond i64, a float, a bool and a text.
  for (const char* offset :
       {"\xff", "\xcf\xff\xff\xff\xff\xff\xff\xff\xff", "\xca\x41\x01\x01\x01", "\xc3", "\xa1x"})
    expect_damaged(note_with_offset(offset));
}

TEST(AmdMetadata, RefusesDeepNestingAndHugeCounts) {
  expect_damaged(note_with_offset(std::string(1 << 20, '\x91') + '\x01'));
  for (const char* head : {"\xdd", "\xdf", "\xdb", "\xc6"})
    expect_damaged(note_with_offset(head + std::string(4, '\xff')));
}

}  // namespace

}  // namespace frit::test
