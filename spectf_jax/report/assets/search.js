// Matches names regardless of case, accents, punctuation, word order and small misspellings.

const MIN_LENGTH_FOR_ONE_EDIT = 4, MIN_LENGTH_FOR_TWO_EDITS = 8;

function tokenizeText(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
}

/** Returns the fewest edits, counting a transposition as one, from `term` to a prefix of `token`. */
function computePrefixDistance(term, token) {
  const distances = [Array.from({ length: token.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= term.length; i++) {
    const row = (distances[i] = [i]), previous = distances[i - 1];
    for (let j = 1; j <= token.length; j++) {
      const isTransposed = i > 1 && j > 1 && term[i - 1] === token[j - 2] && term[i - 2] === token[j - 1];
      const substitution = previous[j - 1] + (term[i - 1] !== token[j - 1]);
      row[j] = Math.min(previous[j] + 1, row[j - 1] + 1, substitution, isTransposed ? distances[i - 2][j - 2] + 1 : Infinity);
    }
  }
  return Math.min(...distances.at(-1));
}

/**
 * Returns the `indices` of the token lists in `documents` that match every term of `query`.
 * `isApproximate` is true if some term occurs nowhere, and so was matched by edit distance.
 */
function searchDocuments(documents, query) {
  const vocabulary = [...new Set(documents.flat())];
  let isApproximate = false;
  const matchingTokens = tokenizeText(query).map((term) => {
    const exact = vocabulary.filter((token) => token.includes(term));
    if (exact.length || /\p{N}/u.test(term)) return new Set(exact); // Another number is another id.
    isApproximate = true;
    const maxDistance = (term.length >= MIN_LENGTH_FOR_ONE_EDIT) + (term.length >= MIN_LENGTH_FOR_TWO_EDITS);
    return new Set(vocabulary.filter((token) => computePrefixDistance(term, token) <= maxDistance));
  });
  const isMatch = (tokens) => matchingTokens.every((matches) => tokens.some((token) => matches.has(token)));
  return { indices: documents.flatMap((tokens, index) => (isMatch(tokens) ? [index] : [])), isApproximate };
}
