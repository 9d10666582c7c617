import unittest

from wordstats.counting import commonest, word_counts


class CountingTest(unittest.TestCase):
    def test_words_are_counted_in_order(self) -> None:
        self.assertEqual(
            list(word_counts("It's the cat, THE dog").items()), [("it's", 1), ("the", 2), ("cat", 1), ("dog", 1)]
        )

    def test_a_text_may_be_empty(self) -> None:
        self.assertEqual(word_counts(""), {})

    def test_the_commonest_word(self) -> None:
        self.assertEqual(commonest("a b b"), "b")
