import { useLayoutEffect, useRef } from "react";
import { changesBetween } from "./changes";

interface Props {
  label: string;
  value: string;
  onChange: (value: string) => void;
  className?: string;
  readOnly?: boolean;
}

/** One line of shared text. Setting an input's `value` would send its cursor to the end at each edit by others. */
export function Field({ label, value, onChange, className = "", readOnly }: Props) {
  const ref = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    const input = ref.current;
    if (!input) return;
    for (const { from, to, insert } of changesBetween(input.value, value).reverse())
      input.setRangeText(insert, from, to);
  });
  return (
    <input
      ref={ref}
      className={`field ${className}`}
      aria-label={label}
      placeholder={label}
      readOnly={readOnly}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}
