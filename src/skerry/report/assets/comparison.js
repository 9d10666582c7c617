function comparisonPage() { return []; }
