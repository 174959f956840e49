// Costs in words.

/**
 * A cost with its currency, if that is known. Costs are kept in millionths, and a small one never shows as 0.
 * @param {number} cost
 * @param {string} [currency] Such as `USD`; the session has it.
 */
export function money(cost, currency = "") {
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: cost >= 1 ? 2 : cost >= 0.01 ? 4 : 6 };
  return cost.toLocaleString(undefined, currency ? { ...digits, style: "currency", currency } : digits);
}
