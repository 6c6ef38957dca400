// What the report and review each do in their own way; they give it to start().
export const host = { defaults: {}, fixed: {}, shows: {}, chips: () => [], described() {}, keys: {} };
