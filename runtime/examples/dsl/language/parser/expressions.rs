//! The grammar of expressions.

use super::super::ast::{Call, Expression, ExpressionId, FunctionId, Kind};
use super::super::lexer::{Lexeme, Token, unquote};
use super::super::operators::Operator;
use super::super::source::{Error, Position};
use super::super::value::Value;
use super::{Parsed, Parser, unexpected};
use std::mem;

enum Infix {
    Or,
    And,
    Strict(Operator),
}

/// With its precedence: the higher binds the tighter.
fn infix(token: Token) -> Option<(Infix, u8)> {
    use Infix::Strict;
    Some(match token {
        Token::Or => (Infix::Or, 1),
        Token::And => (Infix::And, 2),
        Token::Equal => (Strict(Operator::Equal), 3),
        Token::NotEqual => (Strict(Operator::NotEqual), 3),
        Token::Less => (Strict(Operator::Less), 3),
        Token::LessOrEqual => (Strict(Operator::LessOrEqual), 3),
        Token::Greater => (Strict(Operator::Greater), 3),
        Token::GreaterOrEqual => (Strict(Operator::GreaterOrEqual), 3),
        Token::Plus => (Strict(Operator::Add), 4),
        Token::Minus => (Strict(Operator::Subtract), 4),
        Token::Star => (Strict(Operator::Multiply), 5),
        Token::Slash => (Strict(Operator::Divide), 5),
        Token::Percent => (Strict(Operator::Remainder), 5),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<ExpressionId> {
        self.nested(|parser| parser.tighter_than(0))
    }

    fn tighter_than(&mut self, floor: u8) -> Parsed<ExpressionId> {
        let mut left = self.prefixed()?;
        while let Some((infix, precedence)) = infix(self.peek().token).filter(|&(_, precedence)| precedence > floor) {
            let at = self.advance().at;
            let right = self.nested(|parser| parser.tighter_than(precedence))?;
            let kind = match infix {
                Infix::Or => Kind::Or(left, right),
                Infix::And => Kind::And(left, right),
                Infix::Strict(operator) => Kind::Binary(operator, left, right),
            };
            left = self.add(at, kind);
        }
        Ok(left)
    }

    fn prefixed(&mut self) -> Parsed<ExpressionId> {
        let kind = match self.peek().token {
            Token::Not => Kind::Not,
            Token::Minus => Kind::Negate,
            Token::Arrow => Kind::Receive,
            _ => return self.suffixed(),
        };
        let at = self.advance().at;
        let operand = self.nested(Self::prefixed)?;
        Ok(self.add(at, kind(operand)))
    }

    fn suffixed(&mut self) -> Parsed<ExpressionId> {
        let start = self.peek().at;
        let mut subject = self.primary()?;
        loop {
            let at = self.peek().at;
            subject = if self.accept(Token::OpenParen) {
                let arguments = self.list(Token::CloseParen, "`,` or `)`", Self::expression)?;
                self.add(start, Kind::Call(Call { at: start, callee: subject, arguments }))
            } else if self.accept(Token::OpenBracket) {
                let index = self.expression()?;
                self.expect(Token::CloseBracket, "`]`")?;
                self.add(at, Kind::Element(subject, index))
            } else {
                return Ok(subject);
            };
        }
    }

    fn primary(&mut self) -> Parsed<ExpressionId> {
        let first = self.advance();
        let kind = match first.token {
            Token::Name => Kind::Variable(self.scopes.resolve(first.text, first.at)),
            Token::Fn => Kind::Closure(self.function()?),
            Token::OpenBracket => Kind::List(self.list(Token::CloseBracket, "`,` or `]`", Self::expression)?),
            Token::OpenBrace => Kind::Map(self.list(Token::CloseBrace, "`,` or `}`", Self::entry)?),
            Token::OpenParen => {
                let inner = self.expression()?;
                self.skip_line_ends();
                self.expect(Token::CloseParen, "`)`")?;
                return Ok(inner);
            }
            _ => Kind::Constant(literal(first)?),
        };
        Ok(self.add(first.at, kind))
    }

    fn entry(&mut self) -> Parsed<(ExpressionId, ExpressionId)> {
        let key = self.expression()?;
        self.expect(Token::Colon, "`:`")?;
        Ok((key, self.expression()?))
    }

    /// The parameters and the body.
    pub(super) fn function(&mut self) -> Parsed<FunctionId> {
        self.expect(Token::OpenParen, "`(`")?;
        let parameters = self.list(Token::CloseParen, "`,` or `)`", |parser| parser.expect(Token::Name, "a name"))?;
        self.scopes.enter_function();
        for parameter in &parameters {
            self.scopes.declare_local(parameter.text);
        }
        let was_in_loop = mem::replace(&mut self.is_in_loop, false);
        let body = self.block()?;
        self.is_in_loop = was_in_loop;
        self.functions.push(self.scopes.leave_function(parameters.len(), body));
        Ok(self.functions.len() - 1)
    }

    fn add(&mut self, at: Position, kind: Kind) -> ExpressionId {
        self.expressions.push(Expression { at, kind });
        self.expressions.len() - 1
    }
}

fn literal(lexeme: Lexeme) -> Parsed<Value> {
    let digits = || lexeme.text.replace('_', "");
    let value = match lexeme.token {
        Token::Nil => Some(Value::Nil),
        Token::True => Some(Value::Bool(true)),
        Token::False => Some(Value::Bool(false)),
        Token::Text => Some(Value::from(unquote(lexeme)?)),
        Token::Int => digits().parse().ok().map(Value::Int),
        Token::Float => digits().parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float),
        _ => return Err(unexpected(lexeme, "an expression")),
    };
    value.ok_or_else(|| Error::new(lexeme.at, "this number is too large"))
}
