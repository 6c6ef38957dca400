// What the report and review each do in their own way; they give it to start().
export const host = {
  defaults: {},
  fixed: {},
  shows: {},
  keys: {},
  chips: () => [],
  verdict: () => "", // words that stand in the heading in place of the model's grade
  boxLabel: () => undefined, // the same for a knee's box on the film, where "" leaves only its side
  measurements: (row) => row.measurements ?? [],
  described() {},
};
